-- Runs jobs of any kind, with one read of all their counters and one write to each that changed.
--
-- A meter module counts one algorithm on a `state` table, whose `used` field is always current.

local batch = require('batch')
local now, rules = batch.now, batch.rules
local pack = struct.pack

local FITS, REFUSED, UNREACHED = 0, 1, 2

for _, rule in ipairs(rules) do
  rule.meter = require(rule.meter_name)
end

local reply, reply_length = {}, 0

-- These go by a counter's index in KEYS. `changed` holds the meter of each that must be written.
local values = redis.call('MGET', unpack(KEYS))
local states, blocks, stored_expiry, changed = {}, {}, {}, {}
local block

local function load(key, rule)
  local meter, value = rule.meter, values[key] or ''
  local state, rest = meter.decode(value, rule, now)
  states[key], stored_expiry[key], changed[key] = state, rest and meter.expires_at(state) or false, false
  meter.advance(state, rule, now)
  if rest and rest <= #value then
    block = block or require('block')
    blocks[key], stored_expiry[key] = block.decode(value, rest, now), false
  end
  return state
end

local function block_of(key)
  block = block or require('block')
  blocks[key] = blocks[key] or block.decode('')
  return blocks[key]
end

local function fits(key, rule)
  local state, retune = states[key] or load(key, rule), rule.meter.retune
  if retune and retune(state, rule) then
    changed[key] = rule.meter
  end
  return state.used + rule.cost <= rule.capacity and not (rule.block_for and block_of(key).ends > now)
end

local function spend(key, rule, may_be_refunded)
  local mark = rule.meter.spend(states[key], rule, now)
  changed[key] = rule.meter
  if may_be_refunded and rule.block_for then
    block.hold(blocks[key], rule.cost, mark)
  end
  return mark
end

local function refuse(key, rule)
  if rule.block_for then
    local state = block_of(key)
    changed[key] = block.refuse(state, states[key].used, rule, now) and rule.meter or changed[key]
  end
end

local function answer(key, rule, state, verdict, mark)
  local falls_to, used, capacity = rule.meter.falls_to, state.used, rule.capacity
  local room, out = capacity - rule.cost, used < capacity and used or capacity
  local resets_at = out > 0 and falls_to(state, out - 1, rule, now) or now
  local fits_at = room < 0 and now + rule.window or used <= room and now or falls_to(state, room, rule, now)
  local blocked_until = rule.block_for and block_of(key).ends or 0
  reply_length = reply_length + 1
  reply[reply_length] = pack('>BI4dddd', verdict, capacity - out, resets_at, fits_at, blocked_until, mark or 0)
end

local program = { struct.unpack('>' .. string.rep('H', #ARGV[3] / 2), ARGV[3]) }
local fitting = {}

-- Decides the charges that stand from `first` to `last` in the program.
local function decide(first, last, in_order)
  local refusal
  for at = first, last, 2 do
    local rule = rules[program[at + 1]]
    local fit = fits(program[at], rule)
    fitting[at - first + 1] = fit
    refusal = refusal or not fit and not rule.shadow and at
  end
  for at = first, last, 2 do
    local key, rule = program[at], rules[program[at + 1]]
    local verdict, mark = FITS, nil
    if in_order and refusal and at > refusal then
      verdict = UNREACHED
    elseif not fitting[at - first + 1] then
      verdict = REFUSED
      refuse(key, rule)
    elseif not refusal or in_order and not rule.awaits then
      mark = spend(key, rule, rule.awaits)
    end
    answer(key, rule, states[key], verdict, mark)
  end
end

local function settle(key, rule)
  if rule.block_for then
    local state = block_of(key)
    block.settle(state, rule.cost, rule.mark)
  end
  changed[key] = rule.meter
end

-- Jobs of one charge, by their operation's number. Each returns what `answer` needs.
local ALL_OR_NOTHING, IN_ORDER = 1, 2
local operations = {
  -- Look, on a copy.
  [3] = function(key, rule)
    local meter = rule.meter
    local copy = meter.decode(meter.encode(states[key]), rule, now)
    meter.advance(copy, rule, now)
    if meter.retune then
      meter.retune(copy, rule)
    end
    return copy, UNREACHED
  end,
  -- Reserve: spend for a request whose other charges are decided elsewhere.
  [4] = function(key, rule)
    if fits(key, rule) then
      return states[key], FITS, spend(key, rule, true)
    end
    return states[key], REFUSED
  end,
  -- Refuse: start the block that a reservation could not yet know it should.
  [5] = function(key, rule)
    refuse(key, rule)
    return states[key], REFUSED
  end,
  -- Keep.
  [6] = function(key, rule)
    settle(key, rule)
    return states[key], FITS
  end,
  -- Refund.
  [7] = function(key, rule)
    rule.meter.refund(states[key], rule, now)
    settle(key, rule)
    return states[key], FITS
  end,
  -- Renew.
  [8] = function(key, rule)
    rule.meter.renew(states[key], rule, now)
    changed[key] = rule.meter
    return states[key], FITS
  end,
  -- Reset.
  [9] = function(key, rule)
    states[key], blocks[key], changed[key] = rule.meter.decode(''), nil, rule.meter
    return states[key], UNREACHED
  end,
}

local at, program_length = 1, #ARGV[3] / 2
while at < program_length do
  local operation, first = program[at], at + 2
  at = first + 2 * program[at + 1]
  if operation == ALL_OR_NOTHING or operation == IN_ORDER then
    decide(first, at - 2, operation == IN_ORDER)
  else
    local key, rule = program[first], rules[program[first + 1]]
    if not states[key] then
      load(key, rule)
    end
    answer(key, rule, operations[operation](key, rule))
  end
end

for key, meter in ipairs(changed) do
  if meter then
    local value, expiry = meter.encode(states[key]), meter.expires_at(states[key])
    if blocks[key] then
      value, expiry = value .. block.encode(blocks[key], now), math.max(expiry, block.expires_at(blocks[key]))
    end
    batch.write(KEYS[key], value, expiry, stored_expiry[key])
  end
end

return table.concat(reply)
