from tests.service.storage.conftest import database

__all__ = ["database"]
