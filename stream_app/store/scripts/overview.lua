#!lua flags=no-writes
-- Reads all the bookkeeping at one moment.
return {
  whole(microseconds_now()),
  call('HGETALL', meta),
  call('HGETALL', prefix .. 'bookmarks'),
  call('HGETALL', prefix .. 'progress'),
  call('HGETALL', prefix .. 'workers'),
}
