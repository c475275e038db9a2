target_sources(rmsg_core PRIVATE
  args.c assign.c check.c conf.c derive.c file.c lookup.c number.c options.c profiles.c
  sections.c syntax.c value.c)
