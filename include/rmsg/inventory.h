/* What RDMA devices, ports and GIDs a host has, and which of them the options select. */
#ifndef RMSG_INVENTORY_H
#define RMSG_INVENTORY_H

#include <rmsg/base.h>

#endif
