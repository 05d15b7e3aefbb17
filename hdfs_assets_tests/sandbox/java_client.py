"""Apache's Java client for Kudu, as a program: a JVM takes its Kerberos settings only once.

Usage: python java_client.py MASTERS TABLE ROWS [PRINCIPAL KEYTAB]
It creates the table if need be, upserts that many rows, and prints the keys and the replicas.
"""

import json
import os
import sys

import jpype

from hdfs_assets.jars import KUDU_CLIENT, java_home, resolve


def log_in(principal, keytab):
    subject = jpype.JClass("javax.security.auth.Subject")()
    module = jpype.JClass("com.sun.security.auth.module.Krb5LoginModule")()
    options = {"useKeyTab": "true", "keyTab": keytab, "principal": principal, "doNotPrompt": "true"}
    module.initialize(subject, None, {}, options)
    module.login()
    module.commit()
    return subject


def main(masters, name, rows, *login):
    os.environ["JAVA_HOME"] = str(java_home())
    config = os.environ.get("KRB5_CONFIG")
    options = [f"-Djava.security.krb5.conf={config}"] if config else []
    jpype.startJVM(*options, classpath=[str(jar) for jar in resolve(*KUDU_CLIENT)])
    kudu = jpype.JPackage("org").apache.kudu
    listed = jpype.JClass("java.util.Collections").singletonList
    builder = kudu.client.KuduClient.KuduClientBuilder(masters)
    if login:
        subject = log_in(*login)
        action = jpype.JProxy("java.security.PrivilegedAction", {"run": builder.build})
        client = subject.doAs(subject, action)
    else:
        client = builder.build()
    if not client.tableExists(name):
        key = kudu.ColumnSchema.ColumnSchemaBuilder("k", kudu.Type.INT32).key(True).build()
        options = kudu.client.CreateTableOptions().addHashPartitions(listed("k"), 2)
        client.createTable(name, kudu.Schema(listed(key)), options)
    table, session = client.openTable(name), client.newSession()
    for k in range(int(rows)):
        upsert = table.newUpsert()
        upsert.getRow().addInt("k", k)
        assert not session.apply(upsert).hasRowError()
    scanner = client.newScannerBuilder(table).build()
    keys = sorted(int(row.getInt("k")) for row in scanner)
    print(json.dumps({"keys": keys, "replicas": int(table.getNumReplicas())}))
    client.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
