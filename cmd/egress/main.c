#include "runtime/supervisor/egress/egress.h"

int main(int argc, char **argv)
{
    return egress_main(argc, argv);
}
