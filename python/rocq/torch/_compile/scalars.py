"""Single numbers in the body of a loop, with PyTorch's rules."""

from ... import _ir


def is_float(element: object) -> bool:
    return not str(element).startswith("i")


def constant(f: _ir.Function, number: float, element: str) -> _ir.Value:
    if element == "f64":
        return f.op("arith.constant", [], element, value=float(number))
    if is_float(element):
        return f.convert(f.constant(number), element)
    spelled = f"{int(bool(number)) if element == 'i1' else int(number)} : {element}"
    return f.op("arith.constant", [], element, value=_ir.Spelled(spelled))


# The numbers of arith's predicates, for floats and for signed integers.
_PREDICATES = {"eq": (1, 0), "ne": (13, 1), "lt": (4, 2), "le": (5, 3), "gt": (2, 4), "ge": (3, 5)}


def compare(f: _ir.Function, name: str, a: _ir.Value, b: _ir.Value) -> _ir.Value:
    if is_float(a.type):
        return f.op("arith.cmpf", [a, b], "i1", predicate=_PREDICATES[name][0])
    return f.op("arith.cmpi", [a, b], "i1", predicate=_PREDICATES[name][1])


def cast(f: _ir.Function, x: _ir.Value, element: str) -> _ir.Value:
    own = str(x.type)
    if own == element:
        return x
    if is_float(own) and own not in ("f32", "f64"):
        return cast(f, f.convert(x, "f32"), element)
    if is_float(element) and element not in ("f32", "f64"):
        return f.convert(cast(f, x, "f32"), element)
    if element == "i1":
        return compare(f, "ne", x, constant(f, 0, own))
    if is_float(own) and is_float(element):
        name = "extf" if element == "f64" else "truncf"
    elif is_float(own):
        name = "fptosi"
    elif is_float(element):
        name = "uitofp" if own == "i1" else "sitofp"
    elif int(element[1:]) < int(own[1:]):
        name = "trunci"
    else:
        name = "extui" if own == "i1" else "extsi"
    return f.op(f"arith.{name}", [x], element)
