"""A model as JSON data, and as equations to read."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import sympy as sp

from saltus.description.events import Event, Section
from saltus.description.expressions import map_modes, symbols_in
from saltus.description.model import Model
from saltus.storage.formulas import parse_formula
from saltus.storage.printing import format_formula


def assumptions_to_data(symbols: Iterable[sp.Symbol]) -> list[dict[str, Any]]:
    """What SymPy assumes of the symbols that are not plain ones. It decides how their formulas simplify."""
    groups: dict[tuple[tuple[str, bool], ...], list[str]] = {}
    for symbol in sorted(symbols, key=str):
        if facts := tuple(sorted(item for item in symbol.assumptions0.items() if item[0] != "commutative")):
            groups.setdefault(facts, []).append(symbol.name)
    return [{"names": names, "facts": dict(facts)} for facts, names in groups.items()]


def assumptions_from_data(groups: Iterable[Mapping[str, Any]]) -> dict[str, sp.Symbol]:
    return {name: sp.Symbol(name, **group["facts"]) for group in groups for name in group["names"]}


def formula_to_data(formula: sp.Basic) -> dict[str, Any]:
    return {"text": format_formula(formula), "assumptions": assumptions_to_data(symbols_in([formula]))}


def formula_from_data(data: Mapping[str, Any]) -> sp.Basic:
    return parse_formula(data["text"], assumptions_from_data(data["assumptions"]), evaluate=False)


def model_to_data(model: Model) -> dict[str, Any]:
    def table(formulas: Mapping[Any, Any]) -> dict[str, Any]:
        return {str(key): map_modes(format_formula, value) for key, value in formulas.items()}

    def optional(formula: Any) -> str | None:
        return None if formula is None else format_formula(formula)

    section = model.section
    return {
        "name": model.name,
        "states": [state.name for state in model.states],
        "parameters": {symbol.name: default for symbol, default in model.parameters.items()},
        "inputs": [symbol.name for symbol in model.inputs],
        "assumptions": assumptions_to_data([*model.states, *model.parameters, *model.inputs, *model.definitions]),
        "definitions": table(model.definitions),
        "modes": {mode: table(flow) for mode, flow in model.modes.items()},
        "events": [
            {
                **vars(event),
                "guard": optional(event.guard),
                "when": format_formula(event.when),
                "reset": table(event.reset),
            }
            for event in model.events
        ],
        "outputs": table(model.outputs),
        "domain": table(model.domain),
        "section": section
        and {
            "event": section.event,
            "period": optional(section.period),
            "coordinates": table(section.coordinates),
            "embed": table(section.embed),
            "defaults": dict(section.defaults),
            "settled": format_formula(section.settled),
        },
        "units": dict(model.units),
        "metadata": dict(model.metadata),
    }


def model_from_data(data: Mapping[str, Any]) -> Model:
    scope = assumptions_from_data(data["assumptions"])

    def symbol(name: str) -> sp.Symbol:
        return scope.get(name, sp.Symbol(name))

    def formula(text: str | None) -> Any:
        return None if text is None else parse_formula(text, scope, evaluate=False)

    def table(texts: Mapping[str, Any], key: Any = symbol) -> dict[Any, Any]:
        return {key(name): map_modes(formula, text) for name, text in texts.items()}

    def event(item: Mapping[str, Any]) -> Event:
        parsed = {"guard": formula(item["guard"]), "when": formula(item["when"]), "reset": table(item["reset"])}
        return Event(**{**item, **parsed})

    section = data["section"]
    return Model(
        data["name"],
        states=[symbol(name) for name in data["states"]],
        parameters={symbol(name): default for name, default in data["parameters"].items()},
        inputs=[symbol(name) for name in data["inputs"]],
        definitions=table(data["definitions"]),
        modes={mode: table(flow) for mode, flow in data["modes"].items()},
        events=[event(item) for item in data["events"]],
        outputs=table(data["outputs"], key=str),
        domain=table(data["domain"], key=str),
        section=section
        and Section(
            event=section["event"],
            period=formula(section["period"]),
            coordinates=table(section["coordinates"], key=str),
            embed=table(section["embed"]),
            defaults=section["defaults"],
            settled=formula(section["settled"]),
        ),
        units=data["units"],
        metadata=data["metadata"],
    )


def equations(data: Mapping[str, Any]) -> str:
    """The data of a model, laid out for a person."""
    lines = [f"states: {', '.join(data['states'])}"]
    if parameters := data["parameters"]:
        defaults = [name if value is None else f"{name} = {value}" for name, value in parameters.items()]
        lines.append(f"parameter defaults: {', '.join(defaults)}")
    if data["inputs"]:
        lines.append(f"inputs: {', '.join(data['inputs'])}")
    lines += _by_mode("let", data["definitions"])
    for mode, flow in data["modes"].items():
        lines.append(f"mode {mode}" + (f", where {data['domain'][mode]}:" if mode in data["domain"] else ":"))
        lines += [f"  d{state}/dt = {rate}" for state, rate in flow.items()]
        lines += [_event_line(event) for event in data["events"] if event["mode"] == mode]
    lines += _by_mode("output", data["outputs"])
    if section := data["section"]:
        where = f"after {section['event']}" if section["event"] else f"every {section['period']}"
        lines.append(f"section {where}: {', '.join(f'{k} = {v}' for k, v in section['coordinates'].items())}")
    return "\n".join(lines)


def _by_mode(word: str, texts: Mapping[str, Any]) -> Iterator[str]:
    for name, text in texts.items():
        if isinstance(text, str):
            yield f"{word} {name} = {text}"
        else:
            yield from (f"{word} {name} = {item} in {mode}" for mode, item in text.items())


def _event_line(event: Mapping[str, Any]) -> str:
    verb = ("crosses", "rises through", "falls through")[event["direction"]]
    parts = ["on entry" if event["guard"] is None else f"where {event['guard']} {verb} 0"]
    parts += [f"if {event['when']}"] * (event["when"] != "True")
    parts += [f"{state} <- {value}" for state, value in event["reset"].items()]
    parts.append("stop" if event["terminal"] else f"go to {event['target']}")
    parts += [f"on accumulation go to {event['zeno']}"] * bool(event["zeno"])
    return f"  event {event['name']}: {'; '.join(parts)}"
