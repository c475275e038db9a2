rmsg.conf(5)

# NAME

rmsg.conf - options of the rmsg command and of programs that use librmsg

# DESCRIPTION

The format is that of _ceph.conf_. Keys that belong to other parts of Ceph are
passed over, so a cluster's own file will do.

```
[global]
ms_type = async+rdma
ms_async_rdma_local_gid = 192.0.2.0/24

[osd.3]
ms_async_rdma_device_name = mlx5_1
```

From weakest to strongest, a value comes from the default; the sections
*[global]*, *[osd]* and *[osd.3]*; *CEPH_ARGS*; and the command line. In a key,
spaces, dashes and underscores are alike. *#* and *;* start a comment.

A size may be written 64K, which is 65536; a count 2K, which is 2000; a time 0.5
or 500ms. A value may use $name, $type, $id, $cluster, $host, $pid, $home and
$run_dir.

*rmsg conf check* validates a file, and *rmsg conf show* says where each value
came from.

# OPTIONS

@options@

# FILES

The file is the one named by *-c*, else by *CEPH_CONF*, else the first that
exists of _/etc/ceph/$cluster.conf_, _~/.ceph/$cluster.conf_ and
_./$cluster.conf_. The systemd units name _/etc/rmsg/rmsg.conf_.

There are samples in _share/rmsg/samples_, under the installation's prefix.

# SEE ALSO

*rmsg*(1), *librmsg*(7)
