"""Takes notes over HTTP, and counts their words in jobs.

uvicorn notes:api
robin dev -r notes
curl -H 'Content-Type: application/json' -d '{"text": "to be or not to be"}' localhost:8000/notes
"""

from collections import Counter

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel
from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, sessionmaker

import robin
from robin.integrations.sqlalchemy import after_commit, fork_safe

app = robin.Robin()
api = FastAPI()  # to run the jobs in this process: FastAPI(lifespan=robin.integrations.asgi.lifespan(app))
engine = create_engine("sqlite:///notes.sqlite3")
fork_safe(engine)
Session = sessionmaker(engine)


class Table(DeclarativeBase):
    pass


class Note(Table):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


class Draft(BaseModel):
    text: str


Table.metadata.create_all(engine)


@app.job(keep_result=3600)
def count_words(note_id: int) -> dict[str, int]:
    with Session() as session:
        return dict(Counter(session.get_one(Note, note_id).text.split()))


@api.post("/notes", status_code=202)
def add_note(draft: Draft) -> dict[str, str]:
    with Session.begin() as session, after_commit(app, session):
        session.add(note := Note(text=draft.text))
        session.flush()
        handle = count_words.perform_async(note.id)  # it reaches Redis only once the note is committed
    return {"words": f"/words/{handle.jid}"}


@api.get("/words/{jid}")
async def words(jid: str) -> dict[str, int]:
    try:
        return dict(await app.handle(jid).aio.result(timeout=5))
    except robin.ResultError as error:
        raise HTTPException(404, str(error)) from None
