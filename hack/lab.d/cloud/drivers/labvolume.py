"""A Cinder backend whose volumes hold no data."""

from typing import Any

from cinder.volume import driver


class NullDriver(driver.VolumeDriver):
    VERSION = "1.0"

    def _nothing(self, *args: Any, **kwargs: Any) -> None:
        return None

    check_for_setup_error = create_volume = delete_volume = extend_volume = _nothing
    create_snapshot = delete_snapshot = create_volume_from_snapshot = _nothing
    create_cloned_volume = create_export = ensure_export = remove_export = _nothing
    terminate_connection = _nothing

    def clone_image(self, *args: Any, **kwargs: Any) -> tuple[None, bool]:
        return None, True

    def initialize_connection(self, volume: Any, connector: Any, **kwargs: Any) -> dict[str, Any]:
        return {"driver_volume_type": "fake", "data": {}}

    def get_volume_stats(self, refresh: bool = False) -> dict[str, Any]:
        return {
            "volume_backend_name": "null",
            "vendor_name": "lab",
            "driver_version": self.VERSION,
            "storage_protocol": "iSCSI",
            "total_capacity_gb": 100000,
            "free_capacity_gb": 100000,
            "reserved_percentage": 0,
        }
