#include <rmsg/base.h>

const char *rmsg_version(void)
{
	return RMSG_VERSION_TEXT;
}
