from neardup_db.store.blocks_numpy import find as find
from neardup_db.store.blocks_numpy import pack as pack
from neardup_db.store.blocks_numpy import unpack as unpack
