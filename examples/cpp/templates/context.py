"""How ops are written in C++. What `context` returns, the templates here can use."""

TYPES = {
    "bool": "bool",
    "int": "std::int64_t",
    "float": "double",
    "str": "std::string",
    "Scalar": "rt::Scalar",
    "IntArray": "std::vector<std::int64_t>",
    "DataType": "rt::DataType",
    "Place": "rt::Place",
}
SPECIAL = {"inf": "rt::inf", "-inf": "-rt::inf", "nan": "rt::nan"}
KEYWORDS = set(
    """and asm auto bitand bitor bool break case catch char class compl const continue
    default delete do double else enum explicit export extern false float for friend
    goto if inline int kernels long mutable namespace new not operator or private
    protected public register return rt short signed sizeof static std struct switch
    template this throw true try typedef typeid typename union unsigned using virtual
    void volatile while xor""".split()
)


def identifier(name):
    return f"{name}_" if name in KEYWORDS else name


def tensor_type(tensor):
    spelled = "std::vector<rt::Tensor>" if tensor["is_list"] else "rt::Tensor"
    return f"std::optional<{spelled}>" if tensor["optional"] else spelled


def attr_type(name):
    return f"std::vector<{TYPES[name[:-2]]}>" if name.endswith("[]") else TYPES[name]


def constant(value, kind):
    if value is None:
        return "{}"
    if isinstance(value, list):
        return "{" + ", ".join(constant(each, kind[:-2]) for each in value) + "}"
    if kind == "DataType":
        return f"rt::DataType::{identifier(value)}"
    if kind in ("str", "Place"):
        # Octal escapes keep any text from ending the string.
        spelled = (
            chr(b) if bytes([b]).isalnum() else f"\\{b:03o}" for b in value.encode()
        )
        return f'"{"".join(spelled)}"'
    return SPECIAL.get(value, str(value).lower())


def function(op):
    params = [(f"const {tensor_type(p)}&", p["name"], "") for p in op["inputs"]]
    for attr in op["attrs"]:
        default = f" = {constant(attr['default'], attr['type'])}"
        kind = f"const {attr_type(attr['type'])}&"
        params.append((kind, attr["name"], "" if attr["required"] else default))
    results = [tensor_type(out) for out in op["outputs"]] or ["void"]
    return {
        "name": identifier(op["name"]),
        "result": (
            results[0] if len(results) == 1 else f"std::tuple<{', '.join(results)}>"
        ),
        "types": [kind for kind, _, _ in params],
        "params": [
            f"{kind} {identifier(name)}{default}" for kind, name, default in params
        ],
        "arguments": [identifier(name) for _, name, _ in params],
        "kernel": op["kernels"][0]["name"] if op["kernels"] else op["name"],
    }


def context(library):
    return {"function": function}
