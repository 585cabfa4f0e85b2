"""Default models for loans: tables in and out, with no files or services.

```python
from fitmill.loans import fit, score

model = fit(frame)
score(model, applications)
```
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fitmill.loans.api import fit, score

__all__ = ["fit", "score"]


def __getattr__(name: str) -> Any:
    """Both load XGBoost, which checking a file does not need."""
    if name in __all__:
        from fitmill.loans import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
