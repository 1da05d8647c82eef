-- Runs a batch of jobs at one instant, with one read of their counters and one write to each that
-- changed. It repeats the memory store's rules; `script/encoding.rs` describes the arguments and the reply.

local batch, pack = require('batch'), struct.pack
local reply, replies = { pack('>d', batch.real_now) }, 1

-- Past the deadline, the node has answered these requests without us.
if batch.real_now > batch.deadline then
  return reply[1]
end

local LAST_DECISION, SPENT_WITH_ROOM = 3, 4
local rules, program, used, stored, changed = require('rules'), batch.program, batch.used, batch.stored, batch.changed

local values = batch.read > 0 and redis.call('MGET', unpack(KEYS, 1, batch.read))
for _, rule in ipairs(rules) do
  if rule.first > batch.read and rule.last >= rule.first then
    rule.meter.charge_ahead(rule)
  else
    local load = rule.meter.load
    for key = rule.first, rule.last do
      load(key, values[key] or '', rule)
      stored[key] = used[key]
    end
  end
end

local place, length = 1, #ARGV[3] / 2
while place < length do
  local operation, first = program[place], place + 2
  local last = place + 2 * program[place + 1]
  -- Only a charge that is near its limit can keep its job from being spent.
  local near = first
  while near <= last and used[program[near]] <= rules[program[near + 1]].ample do
    near = near + 2
  end
  local verdicts = near <= last and operation <= LAST_DECISION and require('jobs').judge(first, last, operation)
  for at = first, last, 2 do
    local key, rule = program[at], rules[program[at + 1]]
    replies = replies + 1
    if operation > LAST_DECISION then
      reply[replies] = require('jobs').change(key, rule, operation)
    elseif verdicts then
      reply[replies] = require('jobs').carry_out(key, rule, verdicts[at], operation)
    else
      local cost = rule.cost
      reply[replies] = pack(rule.receipt, (used[key] + cost) * 8 + SPENT_WITH_ROOM, rule.add(key, cost, rule))
    end
  end
  place = last + 2
end

for _, rule in ipairs(rules) do
  local save = rule.meter.save
  for key = rule.first, rule.last do
    if used[key] ~= stored[key] or changed[key] then
      save(key)
    end
  end
end

return table.concat(reply)
