der Arzt verkauft ein boat .
mein brother kauft ein Auto .
mein Bruder ein Buch .
der Bäcker buys ein Boot .
der Lehrer malt ein boat .
mein Bruder ein Boot .
der Lehrer malt ein Buch .
der Arzt ein Buch .
der doctor sieht ein Boot .
der Lehrer kauft ein Auto .
mein Bruder ein Auto .
mein Bruder buys ein Buch .
