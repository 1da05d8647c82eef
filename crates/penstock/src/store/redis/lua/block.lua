-- What `block_for` keeps behind a meter: the block's end, and the units that may yet be refunded,
-- by their charge's mark.

local pack, unpack = struct.pack, struct.unpack
-- The tag parts it from a meter that is written in digits.
local HEAD, HEAD_SIZE, TAG = '>c1d', 9, 'b'
local ENTRY, ENTRY_SIZE = '>dI4', 12

local block = {}

function block.decode(value, position, now)
  local state = { ends = 0, pending = {} }
  if position and position + HEAD_SIZE - 1 <= #value then
    state.ends = select(2, unpack(HEAD, value, position))
    for entry = position + HEAD_SIZE, #value - ENTRY_SIZE + 1, ENTRY_SIZE do
      local mark, units = unpack(ENTRY, value, entry)
      state.pending[mark] = mark > now and units or nil
    end
  end
  return state
end

function block.encode(state, now)
  local entries = {}
  for mark, units in pairs(state.pending) do
    entries[#entries + 1] = pack(ENTRY, mark, units)
  end
  if state.ends <= now and #entries == 0 then
    return ''
  end
  return pack(HEAD, TAG, state.ends) .. table.concat(entries)
end

-- Starts a block, unless one is running or the request would have fitted without the pending
-- units. Returns whether it did.
function block.refuse(state, used, rule, now)
  if state.ends > now or rule.cost > rule.capacity then
    return false
  end
  for _, units in pairs(state.pending) do
    used = used - units
  end
  if used + rule.cost > rule.capacity then
    state.ends = now + rule.block_for
    return true
  end
  return false
end

function block.hold(state, cost, mark)
  state.pending[mark] = (state.pending[mark] or 0) + cost
end

function block.settle(state, cost, mark)
  local left = (state.pending[mark] or 0) - cost
  state.pending[mark] = left > 0 and left or nil
end

function block.expires_at(state)
  local latest = state.ends
  for mark in pairs(state.pending) do
    latest = math.max(latest, mark)
  end
  return latest
end

return block
