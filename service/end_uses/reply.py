"""What an `end-uses` answer says."""

from typing import Literal

from pydantic import BaseModel, Field

from service.models.renewal import YearlyAnswer

EndUseName = Literal["cooling", "ev", "heating", "solar"]
LIKELY = 0.5  # the probability from which a home is said to have an end use


def stated(probability: float, *, is_seen: bool) -> float:
    """However common an end use is, a home is not said to have one of which its readings show nothing."""
    return min(round(float(probability), 3), 1 if is_seen else LIKELY - 0.001)


class EndUse(BaseModel):
    probability: float = Field(description="That the home has it.")
    kwh_per_year: float | None = Field(
        description=f"0 below a probability of {LIKELY}. Null where the period says too little of a year."
    )
    evidence: str = Field(description="What in the readings speaks for or against it.")


class HeatingOrCooling(EndUse):
    balance_temperature: float | None = Field(None, description="The °C beyond which it runs. Needs weather.")
    kwh_per_degree_day: float | None = None


class SolarPanels(EndUse):
    """`kwh_per_year` is what they generate."""

    array_kw: float | None = None
    seen_in: Literal["generation", "export", "import"] = Field(description="From `import`, sizes are rough.")


class ElectricCar(EndUse):
    charging_kw: float | None = None
    sessions_per_week: float | None = Field(None, description="Very short ones are not counted.")
    usual_hours: list[int] = Field(
        [], description="The shortest run of local hours with 2/3 of the charging."
    )
    kwh_by_hour: list[float] = Field([], description="The mean day's charging, from local midnight.")
    movable_kwh_per_year: float | None = Field(None, description="What is charged in the model's peak hours.")


class EndUsesAnswer(YearlyAnswer):
    """An end use that the readings cannot tell is null, and the warning `cannot-tell` says why."""

    detected: list[EndUseName] = Field(description=f"Those with a probability of {LIKELY} or more.")
    kwh_per_day: float = Field(description="The home's whole use.")
    always_on_kw: float | None = Field(description="The lowest hour of a quiet night.")
    always_on_kwh_per_year: float | None
    heating: HeatingOrCooling | None
    cooling: HeatingOrCooling | None
    solar: SolarPanels | None
    ev: ElectricCar | None
