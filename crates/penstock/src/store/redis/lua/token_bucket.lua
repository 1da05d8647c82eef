-- A debt that drains at the limit's rate. One unit is `window` shares, and `limit` shares drain
-- each millisecond. A debt never exceeds 2^52 shares, so doubles hold it and divide it exactly.

local pack, unpack, ceil, max = struct.pack, struct.unpack, math.ceil, math.max
local LAYOUT, SIZE = '>ddI4', 20

local meter = {}

function meter.decode(value)
  if #value < SIZE then
    return { used = 0, owed = 0, at = 0, rate = 0 }
  end
  local owed, at, rate, rest = unpack(LAYOUT, value)
  return { used = 0, owed = owed, at = at, rate = rate }, rest
end

function meter.encode(state)
  return pack(LAYOUT, state.owed, state.at, state.rate)
end

local function set_debt(state, shares, rule)
  state.owed = max(shares, 0)
  state.used = ceil(state.owed / rule.window)
end

local function drained_at(state, shares)
  return state.at + ceil(shares / max(state.rate, 1))
end

function meter.advance(state, rule, now)
  set_debt(state, state.owed - max(now - state.at, 0) * state.rate, rule)
  state.at = max(state.at, now)
end

-- Takes on a changed limit, and returns whether that must be stored even if nothing is spent.
function meter.retune(state, rule)
  -- At a limit of 0 the old debt still has to end.
  if rule.limit > 0 and rule.limit ~= state.rate then
    state.rate = rule.limit
    return state.owed > 0
  end
end

function meter.falls_to(state, units, rule)
  return drained_at(state, max(state.owed - units * rule.window, 0))
end

function meter.spend(state, rule)
  set_debt(state, state.owed + rule.cost * rule.window, rule)
  return drained_at(state, state.owed)
end

function meter.refund(state, rule, now)
  local still_out = max(rule.mark - now, 0) * state.rate
  set_debt(state, state.owed - math.min(still_out, rule.cost * rule.window), rule)
end

function meter.expires_at(state)
  return state.owed == 0 and 0 or drained_at(state, state.owed)
end

return meter
