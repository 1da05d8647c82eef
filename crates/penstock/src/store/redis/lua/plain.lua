-- Decides the commonest requests, whose every tier is a bare fixed window of up to a day.
--
-- Each counter is charged before it is read, by one INCRBY, which takes Redis half the time of a
-- read and a write. Only where that guess was wrong is the counter written out. The reply holds
-- each counter as it stood before its charge.

local batch, digits = require('batch'), require('digits')
local now, rules, KEYS, try = batch.now, batch.rules, KEYS, redis.pcall
local UNIT, IN_ORDER = digits.UNIT, 2
-- Below this, doubles hold an integer and divide it exactly.
local EXACT = 2 ^ 52

for _, rule in ipairs(rules) do
  rule.increment, rule.latest_end = digits.format(rule.cost, 0), digits.latest_end(rule, now)
end

-- For a count in the millions, or a value that still carries a block from an earlier policy.
local function read_slowly(key, rule, was_charged)
  local value = try('GET', key)
  local used, ends = digits.parse(type(value) == 'string' and value or '', rule, now)
  return was_charged and used - rule.cost or used, ends
end

local program, before = { string.byte(ARGV[3], 1, -1) }, {}
local at, key = 1, 0

while program[at] do
  local count = program[at + 1]
  local refusal, opens_window, was_slow

  for charge = 1, count do
    local index, rule = key + charge, rules[program[at + 1 + charge]]
    local total = try('INCRBY', KEYS[index], rule.increment)
    local used, ends
    -- An error comes as a table.
    local was_charged = type(total) == 'number'
    if was_charged and total < EXACT then
      local tail, latest = total % UNIT, rule.latest_end
      used, ends = (total - tail) / UNIT - rule.cost, latest - (latest - tail) % UNIT
    else
      was_slow, used, ends = true, read_slowly(KEYS[index], rule, was_charged)
    end
    if used <= 0 or ends <= now then
      opens_window, used, ends = true, 0, now + rule.window
    end
    if used + rule.cost > rule.capacity then
      refusal = refusal or charge
    end
    before[2 * index - 1], before[2 * index] = used, ends
  end

  if refusal or opens_window or was_slow then
    local last_spent = not refusal and count or program[at] == IN_ORDER and refusal - 1 or 0
    for charge = 1, count do
      local index, rule = key + charge, rules[program[at + 1 + charge]]
      local used, ends = before[2 * index - 1], before[2 * index]
      if charge > last_spent or used == 0 or was_slow then
        used = charge <= last_spent and used + rule.cost or used
        batch.write(KEYS[index], digits.format(used, ends), used > 0 and ends or 0)
      end
    end
  end

  at, key = at + 2 + count, key + count
end

return struct.pack('>' .. string.rep('d', #before), unpack(before))
