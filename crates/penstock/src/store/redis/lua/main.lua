-- Runs a batch of jobs at one instant. These modules repeat the memory store's rules, and
-- `wire.rs` describes the arguments and the reply.

local batch = require('batch')
local time = struct.pack('>d', batch.real_now)

-- Past the deadline, the node has answered these requests without us.
if batch.real_now > batch.deadline or #KEYS == 0 then
  return time
end
return time .. require(batch.is_plain and 'plain' or 'general')
