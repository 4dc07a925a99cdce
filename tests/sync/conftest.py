from tests.world import World

__all__ = ["World"]
