#include "runtime/isolation/microvm/launcher/launcher.h"

int main(int argc, char **argv)
{
    return microvm_launcher_main(argc, argv);
}
