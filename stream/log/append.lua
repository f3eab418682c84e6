-- Appends batches of records to the embedded log, unless it is full.
-- KEYS: the stream, and the hash with its cumulative counts. ARGV: the maximum size in bytes,
-- the arrival time, and then each batch's record count and body.
-- Returns the end offset, or -1 if the log is full.
-- An entry's id is "<cumulative records>-<cumulative bytes>", so ids serve as offsets.
local stored = redis.call('HMGET', KEYS[2], 'records', 'bytes')
local records, bytes = tonumber(stored[1] or 0), tonumber(stored[2] or 0)

local oldest = redis.call('XRANGE', KEYS[1], '-', '+', 'COUNT', 1)[1]
if oldest and bytes - tonumber(string.match(oldest[1], '%d+$')) > tonumber(ARGV[1]) then
  return -1
end

-- Redis rejects a script for lack of memory only at its first write, so this loop is atomic.
for i = 3, #ARGV, 2 do
  records, bytes = records + tonumber(ARGV[i]), bytes + #ARGV[i + 1] + 100
  redis.call('XADD', KEYS[1], string.format('%.0f-%.0f', records, bytes), 'time', ARGV[2], 'body', ARGV[i + 1])
end
redis.call('HSET', KEYS[2], 'records', string.format('%.0f', records), 'bytes', string.format('%.0f', bytes))
return records
