# For secured clusters: docker compose -f compose.yaml -f compose.kerberos.yaml up
services:
  code:
    environment:
      HADOOP_CONF_DIR: /etc/hadoop/conf
      KRB5_CONFIG: /etc/kerberos/krb5.conf
      KERBEROS_PRINCIPAL: ${KERBEROS_PRINCIPAL:?such as etl@CORP.EXAMPLE}
      KERBEROS_KEYTAB: /run/secrets/keytab
    volumes:
      - ${HADOOP_CONF_DIR:?the folder of core-site.xml and hdfs-site.xml}:/etc/hadoop/conf:ro
      - ${KRB5_CONFIG:-/etc/krb5.conf}:/etc/kerberos/krb5.conf:ro
    secrets: [keytab]

secrets:
  keytab:
    file: ${KERBEROS_KEYTAB:?the path of a keytab that user 10001 can read}
