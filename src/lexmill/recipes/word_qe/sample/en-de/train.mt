der Arzt paints ein Boot .
mein brother kauft ein Auto .
mein Bruder kauft ein Auto .
mein Bruder malt ein Buch .
der Arzt paints ein Haus .
der Bäcker malt ein Auto .
der Arzt sees ein Boot .
der Lehrer sees ein Haus .
der Arzt kauft ein boat .
mein Bruder kauft ein Haus .
der baker kauft ein Haus .
der Bäcker sieht ein Auto .
mein Bruder ein Auto .
der Arzt sieht ein house .
der baker verkauft ein Haus .
der Lehrer ein Haus .
der Bäcker kauft ein Buch .
der Arzt kauft ein Buch .
der Arzt sieht ein car .
der baker kauft ein Auto .
der Bäcker ein Buch .
der Bäcker ein Boot .
der Bäcker sieht ein Buch .
mein Bruder kauft ein house .
der Bäcker verkauft ein Auto .
der Lehrer ein Boot .
der Arzt sieht ein Auto .
mein Bruder paints ein Auto .
der Lehrer malt ein house .
mein Bruder verkauft ein car .
der Arzt ein Auto .
der Lehrer sells ein Auto .
der Lehrer sieht ein Buch .
mein Bruder malt ein Haus .
mein Bruder paints ein Buch .
der Arzt kauft ein boat .
der baker malt ein Haus .
der Bäcker sells ein Haus .
mein Bruder ein Haus .
der Bäcker verkauft ein Buch .
der Arzt malt ein Buch .
der Bäcker kauft ein Boot .
der baker kauft ein Auto .
der Bäcker sees ein Haus .
der Lehrer ein Auto .
der Lehrer verkauft ein Haus .
der teacher kauft ein Boot .
mein Bruder malt ein car .
