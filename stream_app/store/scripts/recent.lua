-- Whether this has not been counted lately. Two sets take turns, so that their size is bounded.
local function is_new(fingerprint, newer, older, remembered)
  if call('SISMEMBER', older, fingerprint) == 1 or call('SADD', newer, fingerprint) == 0 then return false end
  if call('SCARD', newer) >= remembered then
    call('UNLINK', older)
    call('RENAME', newer, older)
  end
  return true
end
