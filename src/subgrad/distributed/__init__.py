"""`Data` whose rows stay in Dask's partitions. Only sums and bounded samples travel.

`pairing` lines a Dask X up with its y, as `Blocks`. One pass gives their `Summary`, and with it
they become `Partitions`, which the engines of `subgrad.linear` use like any other `Data`.
"""
