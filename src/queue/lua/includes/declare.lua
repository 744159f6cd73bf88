-- For keys whose names a script finds in Redis. Before its first write it passes each to `need`, and if one was not
-- declared it returns `undeclared()`. The caller then runs it again with those keys.

local declared, needed, missing = nil, {}, false

local function need(key)
  if not declared then
    declared = {}
    for _, name in ipairs(KEYS) do declared[name] = true end
  end
  needed[#needed + 1] = key
  missing = missing or not declared[key]
  return key
end

local function undeclared() return { 'undeclared', needed } end
