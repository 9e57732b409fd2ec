"""The bodies of requests and answers. An unknown key is an error, as in settings."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# The constraint makes pydantic refuse half of a surrogate pair, which no tokenizer takes.
Text = Annotated[str, Field(min_length=0)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Mention(_Strict):
    text: Text
    left: Text | None = None
    right: Text | None = None


class CandidatesRequest(_Strict):
    mentions: list[Mention]
    k: int = Field(32, ge=1, le=500)


class Candidate(BaseModel):
    id: str
    score: float


class CandidatesAnswer(BaseModel):
    candidates: list[list[Candidate]]


class Span(_Strict):
    start: int = Field(ge=0, description="In Unicode code points.")
    end: int


class LinkRequest(_Strict):
    text: Text
    mentions: list[Span] | None = Field(None, description="Without them, they are looked for.")

    @model_validator(mode="after")
    def _spans_lie_in_text(self) -> Self:
        for span in self.mentions or ():
            if not span.start < span.end <= len(self.text):
                raise ValueError(
                    f"{span.start} to {span.end} is no span of {len(self.text)} characters"
                )
        return self


class Link(BaseModel):
    start: int
    end: int
    text: str
    id: str | None = Field(description="Null is NIL: the knowledge base has no such entity.")
    score: float | None = Field(description="The probability among the mention's candidates.")
    step: int | None = Field(description="When it was decided, if mentions are decided in turn.")


class LinkAnswer(BaseModel):
    links: list[Link]


class Pair(_Strict):
    text: Text
    pair: Text | None = Field(None, description="A second text, or the question.")
    image: list[float] | None = Field(None, description="A picture's vector, for multimodal-qe.")


class PredictRequest(_Strict):
    inputs: list[Text | Pair]


class GenerateRequest(_Strict):
    """A setting that is left out is the server's."""

    inputs: list[Text]
    max_tokens: int | None = Field(None, ge=1, le=4096)
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = Field(None, lt=2**63)


class Results(BaseModel):
    results: list[dict[str, Any]] = Field(description="The columns of `lexmill predict`.")


class Problem(BaseModel):
    detail: str
