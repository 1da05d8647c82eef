-- The fixed window's rules, on a counter that is written in digits.

local digits = require('digits')

local meter = setmetatable({}, { __index = require('fixed_window') })

function meter.decode(value, rule, now)
  local used, ends, rest = digits.parse(value, rule, now)
  return { used = used, ends = ends }, rest
end

function meter.encode(state)
  return digits.format(state.used, state.ends)
end

return meter
