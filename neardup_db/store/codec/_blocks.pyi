from neardup_db.store.codec.blocks_numpy import distinct_numbers as distinct_numbers
from neardup_db.store.codec.blocks_numpy import find as find
from neardup_db.store.codec.blocks_numpy import find_pairs as find_pairs
from neardup_db.store.codec.blocks_numpy import map_file as map_file
from neardup_db.store.codec.blocks_numpy import merge as merge
from neardup_db.store.codec.blocks_numpy import pack as pack
from neardup_db.store.codec.blocks_numpy import unions as unions
from neardup_db.store.codec.blocks_numpy import unpack as unpack
