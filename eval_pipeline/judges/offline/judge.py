from eval_pipeline.judges.claims import Claim
from eval_pipeline.judges.offline import conflicts as C
from eval_pipeline.judges.offline.assertions import assertions
from eval_pipeline.judges.offline.evidence import *
from eval_pipeline.judges.offline.vocabulary import LIGHT
class OfflineJudge:
    identity="offline/1"
    def claims(self,q,a,c):
        e=Evidence(c); out=[]
        for t in assertions(a):
            s=Sentence.of(t,tokens(t))
            if not s.tokens: continue
            near=e.closest(s)
            x=near and (C.changed_quantity(s,near,e) or C.flipped_negation(s,near,e) or C.swapped_name(s,near,e))
            if x: out.append(Claim(t,"contradicted",*x)); continue
            miss=[k for k,f in zip(s.tokens,forms(s.tokens)) if not e.has(f) and k.key not in LIGHT]
            bad=len(miss)>=.4*len(s.tokens) or any(k.kind=="number" for k in miss)
            out.append(Claim(t,"not_stated" if bad else "supported",None," ".join(k.text for k in miss)))
        return out
