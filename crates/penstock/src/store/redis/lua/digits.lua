-- A fixed window of up to a day, written as one decimal integer so that INCRBY can charge it:
-- the units used, then the last nine digits of the window's end.

local digits = { UNIT = 1e9 }

-- How far back Redis's clock may step and still find a window that it opened.
local LONGEST_STEP = 3600000

-- The digits repeat every 11.6 days. They mean the last such instant up to this one.
function digits.latest_end(rule, now)
  return now + rule.window + LONGEST_STEP
end

-- Returns the units used, the window's end, and the position of whatever follows them.
function digits.parse(value, rule, now)
  local used, tail, rest = string.match(value, '^(%d+)(%d%d%d%d%d%d%d%d%d)()')
  if not used then
    return 0, 0
  end
  local latest = digits.latest_end(rule, now)
  return tonumber(used), latest - (latest - tail) % digits.UNIT, rest
end

function digits.format(used, ends)
  return string.format('%.0f%09d', used, ends % digits.UNIT)
end

return digits
