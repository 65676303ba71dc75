-- `on_enter` and `on_leave` fill these. They refer to each other, since a job's end may enqueue a batch's callbacks.
local on_enter, on_leave = {}, {}
