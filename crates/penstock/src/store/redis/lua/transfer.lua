-- Lists one counter, or raises it to what another store listed. The first three arguments are
-- those of `main.lua`, and any others are what to raise it to.
--
-- A counter is listed as numbers: its block's end or 0, and then a bucket's instant, debt and rate,
-- or pairs of when units come back and how many.

local now, block, rule = require('batch').now, require('block'), require('rules')[1]
local meter = rule.meter

meter.load(1, redis.call('GET', KEYS[1]) or '', rule)
local blocked_until = block.ends_for(1, { shadow = false })

if #ARGV == 3 then
  if meter.would_lapse and meter.would_lapse(1) then
    -- A full Redis refuses this, and can still be listed.
    pcall(meter.save, 1)
  end
  return { blocked_until > now and blocked_until or 0, unpack(meter.list(1)) }
end

local numbers = {}
for at = 5, #ARGV do
  numbers[at - 4] = tonumber(ARGV[at])
end
local is_raised = #numbers > 0 and meter.raise(1, numbers, rule)
if tonumber(ARGV[4]) > math.max(blocked_until, now) then
  block.start(1, tonumber(ARGV[4]))
  is_raised = true
end
if is_raised then
  meter.save(1)
end
return is_raised and 1 or 0
