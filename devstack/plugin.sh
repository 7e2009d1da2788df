# SPDX-License-Identifier: Apache-2.0
# shellcheck shell=bash
#
# DevStack sources this in each phase, so it never calls exit.

# shellcheck source=devstack/lib/internalport
source "$INTERNALPORT_DIR/devstack/lib/internalport"

case "$1 ${2:-}" in
'stack pre-install')
    internalport_refuse_conflicts
    if is_service_enabled tempest; then
        internalport_check_guest_kernel
    fi
    if is_service_enabled n-cpu; then
        internalport_prepare_host
    fi
    ;;
'stack install')
    setup_develop "$INTERNALPORT_DIR"
    ;;
'stack post-config')
    internalport_configure_host
    ;;
'stack test-config')
    if is_service_enabled tempest; then
        # Any earlier, DevStack could choose the image for Tempest's own tests.
        internalport_provide_image
        internalport_configure_tempest
    fi
    ;;
unstack*)
    internalport_convert_back
    internalport_restore_settings
    ;;
clean*)
    internalport_restore_settings
    internalport_lift_isolation
    internalport_remove_old_ports
    internalport_uninstall
    rm -rf "$INTERNALPORT_DATA_DIR"
    ;;
esac
