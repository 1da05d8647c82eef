-- Prints wrk's totals as one line of JSON. With only `done` defined, wrk runs no Lua for each request.
-- luacheck: globals done

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests":%d,"refused":%d,"failed":%d,"p99_micros":%d}',
    summary.requests,
    errors.status,
    errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(99)
  ))
end
