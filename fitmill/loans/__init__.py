"""Default models for loans, with no services.

```python
from fitmill.loans import fit, score

model = fit(frame)
score(model, applications)
```
"""

from typing import TYPE_CHECKING

from fitmill.core.lazy import lazy_exports

if TYPE_CHECKING:
    from fitmill.loans.api import fit, score
    from fitmill.loans.classifier import LoanClassifier
    from fitmill.loans.model import LoanModel

__all__ = ["LoanClassifier", "LoanModel", "fit", "score"]
__getattr__, __dir__ = lazy_exports(
    __name__, LoanClassifier="classifier", LoanModel="model", fit="api", score="api"
)
