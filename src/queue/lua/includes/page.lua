-- Bounds the work of a script, since Redis serves nobody else meanwhile.
-- @include clock

local PAGE_MESSAGES, PAGE_BYTES = 2000, 1024 * 1024

-- Redis cannot tell the size of a message without reading it. `fetch(offset, count)` is asked for one at first and
-- after a large one, and never for more than `step`. If `reversed`, it gives them last first.
local function read_page(fetch, most, step, reversed)
  local page, size, bytes, count = {}, 0, 0, 1
  most = math.min(most, PAGE_MESSAGES)
  while size < most and bytes < PAGE_BYTES do
    local some, total = fetch(size, count < most - size and count or most - size), 0
    local length = #some
    if length == 0 then break end
    for index = reversed and length or 1, reversed and 1 or length, reversed and -1 or 1 do
      local raw = some[index]
      size, total = size + 1, total + #raw
      page[size] = raw
    end
    bytes, count = bytes + total, total > 65536 and 1 or 2 * count < step and 2 * count or step
  end
  -- The last step may have read several large ones. All further work is for one of them.
  while size > 1 and bytes - #page[size] >= PAGE_BYTES do
    bytes, size = bytes - #table.remove(page), size - 1
  end
  return page, bytes
end

-- Finding a place deep in a list takes longer than reading a small message, so several are read at once.
local LIST_STEP = 16

-- From the element at `index` towards the right.
local function read_rightwards(key, index, most)
  local function fetch(offset, count) return call('LRANGE', key, index + offset, index + offset + count - 1) end
  return read_page(fetch, most, LIST_STEP)
end

-- From the right end towards the left, after `skipped` elements.
local function read_leftwards(key, skipped, most)
  local function fetch(offset, count) return call('LRANGE', key, -skipped - offset - count, -skipped - offset - 1) end
  return read_page(fetch, most, LIST_STEP, true)
end

-- `command` is ZRANGE or ZREVRANGE.
local function read_ranks(command, key, rank, most)
  return read_page(function(offset) return call(command, key, rank + offset, rank + offset) end, most, 1)
end
