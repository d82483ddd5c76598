#include "runtime/isolation/microvm/host/launcher.h"

int main(int argc, char **argv)
{
    return microvm_launcher_main(argc, argv);
}
