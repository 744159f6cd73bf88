-- Reads a page of a list, from the message that is next.
--
-- KEYS  absent, the list
-- ARGV  1 if it is a plain list, how many to skip, the most to read
-- @include page

return ((ARGV[1] == '1' and read_rightwards or read_leftwards)(KEYS[2], tonumber(ARGV[2]), tonumber(ARGV[3])))
