"""Transfers between the accounts of an SQLite file through SQLAlchemy's ORM, after an import of those accounts.

With --leak, a listener for profiling records every statement with its parameters.
The table keeps its size, and SQLite's page cache and SQLAlchemy's cache of statements are bounded.
"""

import random
import sys
import tempfile
from pathlib import Path

from sqlalchemy import create_engine, event, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

LEAK = "--leak" in sys.argv
ACCOUNTS = 50_000


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "accounts"
    number: Mapped[int] = mapped_column(primary_key=True)
    owner: Mapped[str]
    balance: Mapped[int]


def main(folder: Path) -> None:
    engine, statements = create_engine(f"sqlite:///{folder / 'ledger.db'}"), []
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        session.add_all(Account(number=number, owner=f"owner-{number}", balance=1000) for number in range(ACCOUNTS))
    if LEAK:
        event.listen(engine, "before_cursor_execute", lambda _, __, *statement: statements.append(statement[:2]))
    while True:
        with Session(engine) as session, session.begin():
            for _ in range(20):
                pair = random.sample(range(ACCOUNTS), 2)
                payer, payee = session.scalars(select(Account).where(Account.number.in_(pair)))
                amount = random.randint(-50, 50)
                payer.balance -= amount
                payee.balance += amount


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
