#include "libcontainer/cgroup/cgroup.h"
