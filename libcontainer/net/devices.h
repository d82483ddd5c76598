/* linux.netDevices: network interfaces of the host that move into a container. */
#pragma once

#include "specs/oci.h"

/*
 * Moves each into the network namespace that the descriptor names, with its permanent global addresses,
 * and sets it up. All are checked before the first is moved. There is nothing to undo: when the
 * namespace ends, the kernel gives physical interfaces back to the host and deletes virtual ones.
 */
must_check int net_devices_move(const struct oci_linux *linux, int namespace, struct error *err);
