target_sources(rmsg_core PRIVATE error.c ip.c sized.c text.c version.c)
