-- How much is left of the UTC day or month.

local floor = math.floor
local DAY = 86400000

local calendar = {}

function calendar.rest_of_day(now)
  return DAY - now % DAY
end

local function leap_years_before(year)
  return floor((year - 1) / 4) - floor((year - 1) / 100) + floor((year - 1) / 400)
end

local function start_of_year(year)
  return (365 * (year - 1970) + leap_years_before(year) - leap_years_before(1970)) * DAY
end

function calendar.rest_of_month(now)
  local year = 1970 + floor(now / (366 * DAY))
  while start_of_year(year + 1) <= now do
    year = year + 1
  end
  local february = 28 + leap_years_before(year + 1) - leap_years_before(year)
  local month_end = start_of_year(year)
  for _, days in ipairs({ 31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 }) do
    month_end = month_end + days * DAY
    if month_end > now then
      return month_end - now
    end
  end
end

return calendar
