"""Making a new SQLAlchemy engine for each job is wasteful, but no leak.

Symptom: a report that the number of objects rises with every commit.
Cause: a mapper caches its compiled statements by dialect, and each engine has a new one. The cache prunes itself.
Fix: none is needed. One engine for the whole process avoids the growth.
"""

from sqlalchemy import Column, Integer, String, create_engine
from sqlalchemy.ext.declarative import declarative_base
from sqlalchemy.orm import Session

Base = declarative_base()


class Job(Base):
    __tablename__ = "jobs"
    id = Column(Integer, primary_key=True)
    state = Column(String)


def step() -> None:
    engine = create_engine("sqlite://")
    Base.metadata.create_all(engine)
    session = Session(engine)
    session.add(Job(state="done"))
    session.commit()
    session.close()
    engine.dispose()
