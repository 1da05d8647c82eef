-- All that the call's charges say besides their keys, each with the meter that counts it.
--
-- A meter has these functions, and keeps `batch.used` current:
--
--   load(key, value, rule)      reads a counter, and gives back what is due
--   add(key, units, rule)       gives what `receipt` packs: the mark, when units next come back,
--                               and a bucket's instant and debt
--   falls_to(key, units, rule)  gives when no more than these units are used
--   refund, take_back, reset    give units back: a mark's, the newest, or all
--   list(key), raise(key, numbers, rule)    see `transfer.lua`
--   save(key)

local now = require('batch').now
local METERS = { 'short_window', 'fixed_window', 'sliding_window', 'token_bucket', 'concurrency' }
local RULE, RULE_SIZE = '>BBBBI4I4I4I4dddddHH', 64
local PEEK, RECORD = 1, 2
local DAILY = -1

local rules = {}
for position = 1, #ARGV[2], RULE_SIZE do
  local number, mode, traits, holds, limit, capacity, cost, units, window, block_for, mark, at, owed, first, last =
    struct.unpack(RULE, ARGV[2], position)
  local meter, is_daily = require(METERS[number]), window == DAILY
  if window < 0 then
    meter = require('calendar_window')(meter)
    window = require('calendar')[is_daily and 'rest_of_day' or 'rest_of_month'](now)
  end
  rules[#rules + 1] = {
    meter = meter,
    add = meter.add,
    receipt = meter.receipt,
    -- The counters whose first charge has this rule.
    first = first,
    last = last,
    is_peek = mode == PEEK,
    is_record = mode == RECORD,
    shadow = traits % 2 == 1,
    block_clears = traits >= 2,
    holds = holds == 1,
    limit = limit,
    capacity = capacity,
    cost = cost,
    -- The most that may be used for the cost to fit.
    most = capacity - cost,
    -- Up to this, a charge is spent and leaves room for another.
    ample = (mode == PEEK or block_for > 0) and -1 or capacity - 2 * cost,
    units = units,
    window = window,
    is_daily = is_daily,
    block_for = block_for > 0 and block_for,
    mark = mark,
    mark_at = at,
    mark_owed = owed,
  }
end

return rules
