"""Throwaway databases on the MariaDB that SIMDEONG_TEST_MYSQL_URL names."""

import os
import uuid
from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, make_url

VARIABLE = "SIMDEONG_TEST_MYSQL_URL"
SERVER = os.environ.get(VARIABLE)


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
