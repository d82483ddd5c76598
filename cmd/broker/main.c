/* The proxy with the broker, and so with OpenSSL: for containers that have credentials. */
#include "runtime/proxy/proxy.h"

int main(int argc, char **argv)
{
    return proxy_main(argc, argv);
}
