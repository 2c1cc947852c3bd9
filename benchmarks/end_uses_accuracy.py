"""How well end uses and attributes are told on the public sets. `python -m benchmarks end_uses_accuracy`"""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.end_uses_added import PANELS_KW, log_uniform
from benchmarks.end_uses_data import HAS_A_CAR, car_kw, chargers, homes_of, is_held_out, sites_of
from benchmarks.end_uses_odds import LATITUDES, solar_cases, some_year, unheated, weather_cases
from benchmarks.harness import scaled
from benchmarks.use_changes_data import YEAR, daily_mean, read_days
from service.analysis.end_uses.always_on import always_on_kw
from service.analysis.end_uses.attribute_classifier import MOST_BY_CHANCE, AttributeClassifier, HeldOut
from service.analysis.end_uses.charging import FEWEST_DAYS_FOR_CAR, find_charging
from service.analysis.end_uses.heating_and_cooling import weather_loads
from service.analysis.end_uses.load_features import load_features
from service.analysis.end_uses.odds import USUAL_SHARE
from service.analysis.end_uses.solar import MiddayDips, size_from_import, size_from_output
from service.analysis.end_uses.sun import seasonal_temperature
from service.clock.calendar import Calendar

CHARGERS_KW = 3.6, 7.2, 11
FONTANA_LATITUDE = 34.09
FAULTY_SOLAR = "Building_12", "Building_15"  # they use nothing half of the time
US_STATIONS = {"Panther": 28.5, "Fox": 33.4, "Rat": 38.9, "Cockatoo": 42.4}  # with their latitudes
BINS = 0.1, 0.3, 0.5, 0.7, 0.9


def unseen(fleet, slots, days=365):
    """The last days of the homes that the car's weights were not fitted on."""
    homes = (home.part(max(len(home.kw) - days, 0), days, slots) for home in homes_of(fleet))
    return [
        home
        for home in homes
        if is_held_out(home.name) and home.name != HAS_A_CAR and home.usable.sum() >= FEWEST_DAYS_FOR_CAR
    ]


def charging_of(home, car=0):
    kw = home.kw + car
    return find_charging(kw, always_on_kw(kw[None] * 24 / kw.shape[1], home.usable[None])[0])


def with_cars(homes, draws, seed=0, **options):
    """Probabilities[home] as they are. With cars added: probabilities, and the errors of kWh and of power."""
    random, known, rows = np.random.default_rng(seed), chargers(held_out=True), []
    for home in homes:
        for power in CHARGERS_KW * draws:
            car = car_kw(home, known[random.integers(len(known))], power, random, **options)
            if true_kwh := car[home.usable].sum() * 24 / car.shape[1]:
                charging = charging_of(home, car)
                kwh = charging.kwh.sum() * (charging.probability >= 0.5)
                rows.append((charging.probability, kwh / true_kwh - 1, charging.power_kw / power - 1))
    return np.array([charging_of(home).probability for home in homes]), *np.array(rows).T


def car_scores(without, found, kwh_errors, power_errors):
    return {
        "AUC": roc_auc_score(np.r_[0 * without, 1 + 0 * found], np.r_[without, found]),
        "found at 5% false alarms": (found > np.quantile(without, 0.95, method="higher")).mean(),
        "found at 0.5": (found >= 0.5).mean(),
        "false alarms at 0.5": (without >= 0.5).mean(),
        "median kWh error": np.median(np.abs(kwh_errors)),
        "median power error": np.median(np.abs(power_errors[found >= 0.5])),
    }


def as_a_fleet(without, found):
    """Each case's probability, truth, weight and bin, in a fleet where the usual share of homes have it."""
    has_it, stated = np.repeat([0, 1], [len(without), len(found)]), np.r_[without, found]
    weights = np.where(has_it, USUAL_SHARE / len(found), (1 - USUAL_SHARE) / len(without))
    return stated, has_it, weights, np.digitize(stated, BINS)


def calibration(without, found):
    """For each bin: the mean probability, and how many have it."""
    stated, has_it, weights, bins = as_a_fleet(without, found)
    return "; ".join(
        f"{np.average(stated, weights=inside):.2f} -> {np.average(has_it, weights=inside):.2f}"
        for inside in (weights * (bins == number) for number in np.unique(bins))
    )


def solar_probabilities(imports):
    """Of each home's kW[day, hour]. NaN where it cannot tell."""
    return np.array([MiddayDips.of(kw[None], ~np.isnan(kw[None, :, 0])).probability()[0] for kw in imports])


def fontana(channel):
    return [home for home in homes_of("fontana", channel) if home.name not in FAULTY_SOLAR]


def roof_kw(dates, size, random):
    """kW[day, hour] of one of fontana's roofs at another size, dimmed on most days."""
    roofs = fontana("generation")
    roof = roofs[random.integers(len(roofs))]
    output = np.nan_to_num(roof.kw[(dates - roof.dates[0]).astype(int) % 365])
    cloud = random.uniform(0.15, 1.3, (len(output), 1)).clip(max=1)
    return 0.83 * size * cloud * output / np.nanquantile(roof.kw, 0.998)


def with_panels(homes, seed=0):
    """Import[day, hour] under panels of 1 to 8 kW, with their size and the home."""
    random = np.random.default_rng(seed)
    for home in homes:
        size = log_uniform(random, 1, 8)
        yield (home.kw - roof_kw(home.dates, size, random)).clip(0), size, home


def size_errors():
    """By what it was seen in, each fontana home's error against its `solar_kw`."""
    stated, errors = dict(sites_of("fontana").select("site", "solar_kw").rows()), {}
    for homes in zip(*map(fontana, ("generation", "export", "import")), strict=True):
        generation, export, imported = (
            (home.kw[home.usable], home.dates[home.usable], FONTANA_LATITUDE) for home in homes
        )
        own_use = always_on_kw(homes[2].kw[None], homes[2].usable[None])[0]
        sizes = size_from_output(*generation), size_from_output(*export, own_use), size_from_import(*imported)
        for channel, size in zip(("generation", "export", "import"), sizes, strict=True):
            errors.setdefault(channel, []).append(size / stated[homes[0].name] - 1)
    return errors


def hue_heating(with_weather):
    """Each labelled home's name, `hvac`, probabilities and heating kWh, in its last year with weather."""
    days, hvac = read_days("households/hue"), dict(sites_of("hue").select("site", "hvac").rows())
    seasons = seasonal_temperature(days.dates[None], np.array([49.3]))[0]
    for site, kwh, measured, day_off in zip(
        days.sites, days.kwh, days.temperature, days.day_off, strict=True
    ):
        if hvac[site] and len(known := np.flatnonzero(np.isfinite(kwh + measured))):
            year = np.s_[None, max(known[-1] - 364, 0) : known[-1] + 1]
            temperature = (measured if with_weather else seasons)[year]
            loads = weather_loads(kwh[year], temperature, day_off[year], temperature)
            yield (
                site,
                hvac[site],
                *(load.probability(with_weather)[0] for load in loads),
                loads[0].kwh_per_year[0],
            )


def heats_with_electricity(hvac):
    """Going by the first system that is named, or a heat pump."""
    return hvac.startswith(("BHE", "GEOTH")) or "HP" in hvac


def real_years(draws, random, stations):
    """Held-out homes in their own weather, or else under some stations' on the same days of another year."""
    offices = read_days("offices/bdg2") if stations else None
    for fleet in ("london", "hue"):
        days = read_days(f"households/{fleet}")
        for home in unheated(fleet, held_out=True):
            for _ in range(draws):
                dates, kwh = some_year(home, random)
                latitude, measured, row = LATITUDES[fleet], days, days.sites.index(home.name)
                if stations:
                    station = random.choice(list(stations))
                    latitude, measured = stations[station], offices
                    row = next(row for row, site in enumerate(offices.sites) if site.startswith(station))
                day = (dates - measured.dates[0]).astype(int)
                temperature = daily_mean(measured.hourly_temperature[row])[
                    day % YEAR if stations else day.clip(max=len(measured.dates) - 1)
                ]
                if np.isfinite(kwh + temperature).mean() > 0.8:
                    yield dates, kwh, temperature, latitude


def added_loads(end_use, draws, *, by_season=False, stations=None):
    """Probabilities of held-out homes without simulated heating or cooling, and with it."""
    random = np.random.default_rng(1)
    loads = weather_cases(end_use, real_years(draws, random, stations), random, by_season=by_season)
    return [stated[np.isfinite(stated)] for stated in (load.probability(not by_season) for load in loads)]


def added_panels(draws):
    """The same for panels, with fontana's real output."""

    def output(dates, _, random):
        return roof_kw(dates, log_uniform(random, *PANELS_KW), random)

    random = np.random.default_rng(1)
    cases = solar_cases(
        {"london": 4 * draws, "hue": 8 * draws, "swiss": draws}, random, held_out=True, output=output
    )
    return [dips.probability()[dips.can_tell] for dips in cases]


def odds_scores(without, found):
    stated, has_it, weights, bins = as_a_fleet(without, found)
    return {
        "AUC": roc_auc_score(has_it, stated),
        "found": (found >= 0.5).mean(),
        "false alarms": (without >= 0.5).mean(),
        "Brier": weights @ np.square(stated - has_it),
        "calibration error": np.abs(np.bincount(bins, weights * (stated - has_it))).sum(),
    }


def odds():
    trials = {"solar": added_panels(scaled(5))}
    for end_use in ("heating", "cooling"):
        for place, stations in (("own weather", None), ("US weather", US_STATIONS)):
            for by_season in (False, True):
                title = f"{end_use}, {place}{', by season' * by_season}"
                trials[title] = added_loads(end_use, scaled(60), by_season=by_season, stations=stations)
    for title, (without, found) in trials.items():
        show(f"Added {title} ({len(found)} cases)", odds_scores(without, found))
        print("  ", calibration(without, found))
    for end_use in ("heating", "cooling"):
        pooled = zip(*(both for title, both in trials.items() if title.startswith(end_use)), strict=True)
        print(f"Calibration, {end_use}:", calibration(*map(np.concatenate, pooled)))


def swiss_heating():
    """Features[home, feature], and whether each has a heat pump rather than direct electric heating."""
    kinds = dict(sites_of("swiss").select("site", "heating_type").rows())
    homes = [
        home.last_year(24)
        for home in homes_of("swiss")
        if kinds[home.name] in ("heat pump", "electric heating")
    ]
    homes = [home for home in homes if home.usable.sum() >= 7]
    day_off = Calendar("Europe/Zurich", "CH").is_day_off(homes[0].dates)
    coldness = -seasonal_temperature(homes[0].dates[None], np.array([47.4]))[0]
    features = [
        load_features(home.kw[home.usable], day_off[home.usable], coldness[home.usable]) for home in homes
    ]
    return np.array([list(named.values()) for named in features]), np.array(
        [kinds[home.name] == "heat pump" for home in homes], int
    )


def show(title, figures):
    print(f"{title}: " + ", ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


def cars():
    hourly = unseen("london", 24) + unseen("hue", 24)
    trials = {
        "london, half-hourly": (unseen("london", 48), {}),
        "london and hue, hourly": (hourly, {}),
        "the same, on a timer at midnight": (hourly, {"timer": 0, "tapers": True}),
        "the same, four weeks": (unseen("london", 24, 28) + unseen("hue", 24, 28), {}),
        "swiss, half-hourly": (unseen("swiss", 48), {}),
        "swiss, hourly": (unseen("swiss", 24), {}),
    }
    pooled = []
    for title, (homes, options) in trials.items():
        pooled.append(with_cars(homes, scaled(1 if len(homes) > 100 else 4), **options))
        show(f"Cars, {title} ({len(homes)} homes)", car_scores(*pooled[-1]))
    for title, some in (("london and hue", pooled[:4]), ("swiss", pooled[4:]), ("all", pooled)):
        without, found = (np.concatenate([trial[part] for trial in some]) for part in (0, 1))
        print(f"Calibration, {title}:", calibration(without, found))
    (home,) = (home for home in homes_of("hue") if home.name == HAS_A_CAR)
    charging = charging_of(home.last_year())
    show(HAS_A_CAR, {"probability": charging.probability, "kW": charging.power_kw, "kWh": charging.kwh.sum()})


def solar():
    found = solar_probabilities([home.kw for home in fontana("import")])
    print(f"Solar from import: {(found >= 0.5).sum()} of {len(found)} in fontana")
    homes = [
        home.last_year(24) for fleet in ("london", "hue") for home in homes_of(fleet) if home.usable.any()
    ]
    without = solar_probabilities([home.kw for home in homes])
    swiss = solar_probabilities([home.last_year(24).kw for home in homes_of("swiss")])
    for title, some in (("london and hue", without), ("swiss, which has no labels", swiss)):
        print(f"{(some >= 0.5).sum()} of {np.isfinite(some).sum()} in {title}")
    added = list(with_panels([home for home, told in zip(homes, without, strict=True) if told >= 0]))
    found = solar_probabilities([kw for kw, *_ in added])
    print(f"With panels added, {(found >= 0.5).sum()} of {len(found)}")
    show(
        "Median error of the size",
        {channel: np.median(np.abs(errors)) for channel, errors in size_errors().items()},
    )
    sizes = np.array(
        [
            (size_from_import(kw[home.usable], home.dates[home.usable], FONTANA_LATITUDE), size)
            for kw, size, home in added
        ]
    )
    show(
        "Added panels, from import",
        {
            "median error": np.median(np.abs(sizes[:, 0] / sizes[:, 1] - 1)),
            "correlation": np.corrcoef(np.log(sizes.T))[0, 1],
        },
    )


def heating():
    for with_weather in (True, False):
        _, hvac, heats, cools, kwh = map(np.array, zip(*hue_heating(with_weather), strict=True))
        electric, has_ac = (
            np.array(list(map(heats_with_electricity, hvac))),
            np.array(["NAC" not in label for label in hvac]),
        )
        print("hue, with weather" if with_weather else "hue, from the seasons")
        for name, stated, truth in (("heating", heats, electric), ("cooling", cools, has_ac)):
            told = np.isfinite(stated)
            print(
                f"  {name}: {(stated[truth] >= 0.5).sum()} of {(truth & told).sum()} with it, "
                f"{(stated[~truth] >= 0.5).sum()} of {(~truth & told).sum()} without, "
                f"AUC {roc_auc_score(truth[told], stated[told]):.2f}, "
                f"Brier {np.square(stated - truth)[told].mean():.2f}"
            )
        print("  kWh a year of those found without:", np.sort(kwh[~electric & (heats >= 0.5)]).round(-2))


def attributes():
    features, classes = swiss_heating()
    scores = HeldOut.of(features, classes, seed=0).scores()
    show(
        f"Heat pump or direct heating ({len(classes)} homes)",
        {name: scores[name] for name in ("auc", "accuracy", "brier")},
    )
    print(*(f"{row['probability']:.2f} -> {row['right']:.2f}" for row in scores["calibration"]), sep="; ")
    shuffles = [np.random.default_rng(seed).permutation(classes) for seed in range(scaled(200))]
    passed = sum(AttributeClassifier.fit(features, labels).chance(0) <= MOST_BY_CHANCE for labels in shuffles)
    print(f"{passed} of {len(shuffles)} shuffles pass the test against chance")


def main():
    for part in (cars, solar, heating, odds, attributes):
        part()
