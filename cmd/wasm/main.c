#include "runtime/isolation/wasm/wasm.h"

int main(int argc, char **argv)
{
    return wasm_launcher_main(argc, argv);
}
