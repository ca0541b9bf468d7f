"""Throwaway databases on the servers that `.ci/mariadb` and `.ci/mysql` start."""

import os
import uuid
from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, make_url

VARIABLE = "SIMDEONG_TEST_MYSQL_URL"
SERVER = os.environ.get(VARIABLE)
"""MariaDB or MySQL, for the tests that run on both databases."""
MYSQL8 = os.environ.get("SIMDEONG_TEST_MYSQL8_URL")
"""MySQL 8 with TLS. `client.pem` and `client-key.pem` lie beside the URL's `ssl_ca`."""


def plain_engine(url):
    """A synchronous engine, to look into a database from outside the runtime."""
    return create_engine(url.replace("+aiomysql", "+pymysql"), poolclass=NullPool)


@contextmanager
def mysql_database(server=SERVER):
    name = f"simdeong_{uuid.uuid4().hex}"
    with plain_engine(server).connect() as conn:
        # latin1, as on many older servers: the tables must bring their own character set.
        conn.exec_driver_sql(f"CREATE DATABASE {name} CHARACTER SET latin1")
    try:
        yield make_url(server).set(database=name).render_as_string(hide_password=False)
    finally:
        with plain_engine(server).connect() as conn:
            conn.exec_driver_sql(f"DROP DATABASE {name}")


@contextmanager
def mysql8_account(password="pa55-for-tests", require="NONE"):
    """The URL, without options, of a new database and of an account with rights to it alone."""
    with mysql_database(MYSQL8) as address, plain_engine(MYSQL8).connect() as conn:
        url = make_url(address)
        user = url.database[:32]
        conn.exec_driver_sql(f"CREATE USER {user} IDENTIFIED BY %s REQUIRE {require}", (password,))
        conn.exec_driver_sql(f"GRANT ALL ON {url.database}.* TO {user}")
        try:
            yield url.set(username=user, password=password, query={}).render_as_string(False)
        finally:
            conn.exec_driver_sql(f"DROP USER {user}")
